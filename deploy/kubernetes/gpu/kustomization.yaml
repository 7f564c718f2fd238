# The base, with one GPU for each replica.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: verifyop, newTag: 0.1.0-gpu}
patches:
  - target: {kind: Deployment, name: verifyop}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --require-gpu
      - op: add
        path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu
        value: 1
      - op: add
        path: /spec/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
