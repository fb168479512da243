# A standing cluster for `rsweep submit`. GPU workers come with the work and leave after it.
#
#   kubectl create secret generic rsweep --from-literal=RAY_AUTH_TOKEN="$(openssl rand -hex 32)" \
#       --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f cluster/kuberay/raycluster.yaml
#   kubectl port-forward service/rsweep-head-svc 8265
#
# Whoever reaches the dashboard with the token runs code on every node. Give it no Ingress or LoadBalancer.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rsweep
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    env: &variables
      - {name: RAY_AUTH_MODE, value: token}
    envFrom: &secrets
      - secretRef: {name: rsweep}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0" # the head runs the driver and no shards; keep it off preemptible nodes
    template:
      spec:
        containers:
          - name: head
            image: &image REGISTRY/rsweep:0.1.0
            env: *variables
            envFrom: *secrets
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 32
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              env: *variables
              envFrom: *secrets
              resources:
                requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
