apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-workers-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would start with AGENT_WORKERS_ too
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: gateway
          image: agent-workers:0.2.0
          command: [agent-workers, serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: agent-workers}
            - secretRef: {name: agent-workers}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          ports:
            - {name: http, containerPort: 8000}
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]  # until the Service has stopped sending it requests
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  name: agent-workers-gateway
spec:
  selector: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# For Prometheus: the address of every pod, even while the database is away and none is ready.
apiVersion: v1
kind: Service
metadata:
  name: agent-workers-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent-workers-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agent-workers, app.kubernetes.io/component: gateway}
