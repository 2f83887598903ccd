# docs/service.md has the two secrets that this needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: twinrun
resources:
  - namespace.yaml
  - server.yaml
  - workers.yaml
# Point these at the images that you have built from ../Dockerfile.
images:
  - {name: twinrun, newTag: 0.1.0}
  - {name: twinrun-worker, newTag: 0.1.0}
