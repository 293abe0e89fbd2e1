# The daemons that istio-envoyfilter.yaml asks. Change the image, and name the Redis
# in which they count one quota:
#
#   kubectl create namespace adaptived
#   kubectl -n adaptived create secret generic adaptived --from-literal=redis=redis://HOST:6379
apiVersion: v1
kind: ConfigMap
metadata: {name: adaptived, namespace: adaptived}
data:
  # The rules of policy.yaml, with shared: true, so that the pods count together.
  policy.yaml: |
    rules:
      - {name: per-address, match: {resource: /*}, per: [key], limit: 100/s, burst: 200, shared: true}
      - {name: login, match: {resource: /login}, per: [key], limit: 5/m, shared: true}
      - {name: per-api-key, match: {labels: {api_key: "*"}}, per: [labels.api_key], limit: 1000/h, shared: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: adaptived, namespace: adaptived}
spec:
  replicas: 2
  # An old pod stops only once the gateways have had time to learn of a new one.
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: adaptived}
  template:
    metadata:
      labels:
        app: adaptived
        # A proxy in the pod would add to every decision's time, and could stop before the daemon.
        sidecar.istio.io/inject: "false"
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      # Their variables would begin with ADAPTIVED_, as the daemon's own do.
      enableServiceLinks: false
      containers:
        - name: adaptived
          image: registry.example/adaptived:TAG
          args:
            - --grpc-listen=:7073
            - --policy=/etc/adaptived/policy.yaml
            - --admin-listen=:7071
            - --log-format=json
          env:
            - name: ADAPTIVED_REDIS
              valueFrom:
                secretKeyRef: {name: adaptived, key: redis}
            - {name: GOMEMLIMIT, value: 400MiB}
          ports:
            - {name: grpc, containerPort: 7073}
            - {name: admin, containerPort: 7071}
          # This fails from SIGTERM on, while calls are still answered for --shutdown-delay.
          readinessProbe:
            grpc: {port: 7073}
            periodSeconds: 1
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: every request would wait while the daemon was throttled.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: policy, mountPath: /etc/adaptived, readOnly: true}
            # The image's STATE_DIRECTORY.
            - {name: state, mountPath: /var/lib/adaptived}
      volumes:
        - name: policy
          configMap: {name: adaptived}
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata: {name: adaptived, namespace: adaptived}
spec:
  selector: {app: adaptived}
  ports:
    # Istio takes the protocol from this name.
    - {name: grpc, port: 7073}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: adaptived, namespace: adaptived}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: adaptived}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: adaptived, namespace: adaptived}
spec:
  podSelector:
    matchLabels: {app: adaptived}
  ingress:
    # Whoever can ask can spend any key's quota.
    - ports: [{port: 7073}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: istio-system}
          podSelector:
            matchLabels: {istio: ingressgateway}
    # Only /healthz and /metrics answer here without --admin-token.
    - ports: [{port: 7071}]
