# A web application: a generated password and a bucket feed a Secret and a Deployment.
#
#   terrane apply -spec spec.yaml
#
# The cluster is that of your kubeconfig, and AWS is reached with the usual credentials.
resources:
  - id: hashicorp:random:random_password:database
    type: Terraform
    attributes:
      length: 24
    extensions:
      provider: registry.opentofu.org/hashicorp/random/3.9.0
      resourceType: random_password

  - id: hashicorp:aws:aws_s3_bucket:assets
    type: Terraform
    attributes:
      bucket_prefix: shop-assets-
      force_destroy: true
    extensions:
      provider: registry.opentofu.org/hashicorp/aws/6.46.0
      providerMeta:
        region: us-east-1
      resourceType: aws_s3_bucket

  - id: v1:Namespace:shop
    type: Kubernetes
    attributes:
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop

  - id: v1:Secret:shop:database
    type: Kubernetes
    dependsOn: [v1:Namespace:shop]
    attributes:
      apiVersion: v1
      kind: Secret
      metadata:
        name: database
        namespace: shop
      stringData:
        password: $kusion_path.hashicorp:random:random_password:database.result

  - id: apps/v1:Deployment:shop:web
    type: Kubernetes
    attributes:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        namespace: shop
      spec:
        replicas: 2
        selector:
          matchLabels: &labels
            app: web
        template:
          metadata:
            labels: *labels
          spec:
            containers:
              - name: web
                image: nginx:1.29
                env:
                  - name: BUCKET
                    value: $kusion_path.hashicorp:aws:aws_s3_bucket:assets.bucket
                envFrom:
                  - secretRef:
                      name: $kusion_path.v1:Secret:shop:database.metadata.name
