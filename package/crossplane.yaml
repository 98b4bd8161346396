# Crossplane 1.15 and 1.16 know a Function only in this version, and later ones convert it.
apiVersion: meta.pkg.crossplane.io/v1beta1
kind: Function
metadata:
  name: function-terrane-extra-resources
  annotations:
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      Selects Kubernetes objects by name or label, and leaves them in the pipeline's context for later steps.
      It takes the Input of function-extra-resources.
spec:
  crossplane:
    version: ">=v1.15.0-0"
