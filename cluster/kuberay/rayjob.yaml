# One sweep on a cluster that exists only for it. It needs a KubeRay that knows `authOptions`, and:
#
#   kubectl create secret generic rsweep --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl create configmap rsweep-spec --from-file=sweep.yaml --from-file=nets.py
#
# The spec names its data and weights by s3:// location. Applying this again resumes.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rsweep-sweep
spec:
  entrypoint: >-
    rsweep run /sweep/sweep.yaml tracking.uri=http://mlflow:5000
    --address auto --out s3://BUCKET/runs/release-check
  # A violated requirement is exit code 3, which Kubernetes would take for a reason to try again.
  backoffLimit: 0
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          volumes: &volumes
            - name: sweep
              configMap: {name: rsweep-spec}
          containers:
            - name: head
              image: &image REGISTRY/rsweep:0.1.0
              envFrom: &secrets
                - secretRef: {name: rsweep}
              volumeMounts: &mounts
                - {name: sweep, mountPath: /sweep, readOnly: true}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            volumes: *volumes
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *secrets
                volumeMounts: *mounts
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
