# Keeps failing cases on a volume that the replicas share. Add it to an overlay of base or gpu.
# Needs the secret verifyop-store-tokens; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: verifyop
resources: [volume.yaml]
configMapGenerator:
  - name: verifyop-store
    literals: ["PUBLIC_URL=https://localhost:50080", MAX_SIZE=10GiB]
patches:
  - path: deployment.yaml
  - target: {kind: Deployment, name: verifyop}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --store-dir=/var/lib/verifyop}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --store-max-size=$(MAX_SIZE)}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --store-token-file=/secrets/store/store-tokens}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --public-url=$(PUBLIC_URL)}
