apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/cachereservations.yaml
  - crds/cachethrottles.yaml
  - crds/resctrlnodes.yaml
  - namespace.yaml
  - manifests.yaml
