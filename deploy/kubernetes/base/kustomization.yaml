# Needs the secrets verifyop-tls and verifyop-tokens; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: verifyop
resources: [deployment.yaml, service.yaml, scaling.yaml]
images:
  - {name: verifyop, newTag: 0.1.0}
