# An example for KubeRay 1.6 or later. It has NOT been run: the tests have no Kubernetes.
#
# It expects an image with satg-scale[s3] and bash installed, and a secret whose keys are
# environment variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: satg
spec:
  entrypoint: satg run s3://BUCKET/ogbn_products --out s3://BUCKET/runs/products --memory 8GiB --workers 8
  backoffLimit: 3  # a retry runs the same command, which goes on from the stored work
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"  # that of the image; KubeRay refuses authOptions without it
    authOptions: {mode: token}  # KubeRay makes a token, and gives it to the nodes and the submitter
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # it runs the driver
      template:
        spec:
          containers:
            - name: head
              image: &image REGISTRY/satg-scale:0.1.0
              envFrom: &secrets
                - secretRef: {name: satg}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: [{name: MALLOC_ARENA_MAX, value: "2"}]  # idle workers then keep less memory
                envFrom: *secrets
                resources:
                  limits: {cpu: "4", memory: 16Gi}  # add nvidia.com/gpu to train on GPUs
