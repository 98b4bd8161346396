# A cluster whose certificate is its own authority, and a kubeconfig with an X.509 version 1 certificate.
#> Version: 1 (0x0)
#> apply -> 0
#> configmap/made
#> secret/tfstate-default-s
#> plan -> 1
#> says certificate
at_exit "$ROOT/scripts/cluster.sh" down "$PWD/.cluster"
IS_AUTHORITY=TRUE "$ROOT/scripts/cluster.sh" up "$PWD/.cluster" >>"$LOG"
export KUBECONFIG=$PWD/.cluster/kubeconfig KUBE_CONFIG_PATH=$PWD/.cluster/kubeconfig

openssl req -new -newkey rsa:2048 -nodes -keyout me.key -subj /CN=me/O=system:masters -out me.csr
# From OpenSSL 3.2 on, version 1 has to be asked for.
sign=(-in me.csr -CA .cluster/tls.crt -CAkey .cluster/tls.key -out me.crt)
openssl req -config /dev/null -x509v1 "${sign[@]}" || openssl x509 -req "${sign[@]}"
openssl x509 -in me.crt -noout -text | grep -o 'Version: .*'
kubectl config set-credentials me --client-certificate=me.crt --client-key=me.key --embed-certs >>"$LOG"
kubectl config set-context test --user=me >>"$LOG"

printf 'terraform {\n backend "kubernetes" { secret_suffix = "s" }\n}\n' >backend.tf
cat >spec.yaml <<'E'
resources:
  - id: v1:ConfigMap:default:made
    type: Kubernetes
    attributes: {apiVersion: v1, kind: ConfigMap, metadata: {name: made, namespace: default}}
E
up -spec spec.yaml; kubectl get configmap/made secret/tfstate-default-s -o name

openssl req -x509 -newkey rsa:2048 -nodes -keyout other.key -out other.crt -subj /CN=test-cluster -addext subjectAltName=IP:127.0.0.1
kubectl config set-cluster test --certificate-authority=other.crt --embed-certs >>"$LOG"
t plan -spec spec.yaml; says certificate
