# One address for clients outside the cluster, load-balanced per call. Apply it with base or gpu.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: verifyop
resources: [proxy.yaml]
configMapGenerator:
  - name: verifyop-proxy
    files: [nginx.conf, listen.conf, replicas.conf]
