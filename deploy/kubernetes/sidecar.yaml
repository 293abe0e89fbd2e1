# adaptived as a sidecar, for Kubernetes 1.29 or later. The application calls
# http://127.0.0.1:7070/allow. Change the two images and --watch-process.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-adaptived
data:
  policy.yaml: |
    rules:
      # This is for each pod. For one quota across them, add shared: true and ADAPTIVED_REDIS.
      - name: per-user
        per: [key]
        limit: 100/s
        burst: 200
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      # The sidecar finds the application's processes by name.
      shareProcessNamespace: true
      # The application's CPU and memory limits are mounted only in its own container. The
      # sidecar reads them through /proc/PID/root, for which both need one user and one
      # group, and the application no capability. Otherwise it measures against the node.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      initContainers:
        - name: adaptived
          image: registry.example/adaptived:TAG
          # This makes it a sidecar: it starts before the application and is stopped after it.
          restartPolicy: Always
          args:
            # The name of the application's program, such as java, node or gunicorn.
            - --watch-process=app
            - --policy=/etc/adaptived/policy.yaml
            # Probes come to the pod's address. From there only /healthz and /metrics answer
            # without --admin-token, and decisions stay on loopback.
            - --admin-listen=:7071
            - --log-format=json
          env:
            - {name: GOMEMLIMIT, value: 400MiB}
          ports:
            - {name: adaptived-admin, containerPort: 7071}
          # The application starts once this passes.
          startupProbe:
            httpGet: {path: /healthz, port: adaptived-admin}
            periodSeconds: 1
            failureThreshold: 30
          # Patient, since a restart forgets the leases and the capacity that was measured.
          livenessProbe:
            httpGet: {path: /healthz, port: adaptived-admin}
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: every call would wait while the sidecar was throttled.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: policy, mountPath: /etc/adaptived, readOnly: true}
            # The image's STATE_DIRECTORY, where spent quota outlasts a restart of this container.
            - {name: state, mountPath: /var/lib/adaptived}
      containers:
        - name: app
          image: registry.example/app:TAG
          ports:
            - {name: http, containerPort: 8080}
          # The sidecar measures the load against these limits.
          resources:
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: policy
          configMap: {name: app-adaptived}
        - name: state
          emptyDir: {}
