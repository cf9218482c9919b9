# Workers and HTTP servers, for a Kafka cluster that you already run. Set the image and the broker,
# and create the secrets, as docs/operations.md shows.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stream-ts
data:
  STREAM_TS_BROKER: kafka:9092
  STREAM_TS_NAME: stream-ts
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-ts-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: stream-ts-worker}
  template:
    metadata:
      labels: {app: stream-ts-worker}
    spec:
      # Kubernetes would turn each Service into variables, and STREAM_TS_ ones are read as options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: stream-ts-worker}
      containers:
        - name: worker
          image: registry.example.com/stream-ts:0.3.0
          args: [worker, --host=0.0.0.0, --port=9464]
          ports:
            - {name: http, containerPort: 9464}
          envFrom:
            - configMapRef: {name: stream-ts}
            - secretRef: {name: stream-ts-kafka, optional: true}
          volumeMounts:
            - {name: tls, mountPath: /etc/stream-ts/tls, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          # The root file system stays writable for Numba, which compiles again on a new processor.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - name: tls
          secret: {secretName: stream-ts-tls, optional: true, defaultMode: 288} # 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-ts-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: stream-ts-worker}
---
# Headless, so that Prometheus finds each worker by DNS, the ones that are not ready too.
apiVersion: v1
kind: Service
metadata:
  name: stream-ts-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: stream-ts-worker}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-ts-server
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: stream-ts-server}
  template:
    metadata:
      labels: {app: stream-ts-server}
    spec:
      # Kubernetes would turn each Service into variables, and STREAM_TS_ ones are read as options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: stream-ts-server}
      containers:
        - name: server
          image: registry.example.com/stream-ts:0.3.0
          args: [serve, --host=0.0.0.0, --port=8000]
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - configMapRef: {name: stream-ts}
            - secretRef: {name: stream-ts-kafka, optional: true}
          env:
            - name: STREAM_TS_TOKEN
              valueFrom:
                secretKeyRef: {name: stream-ts-tokens, key: token}
            - name: STREAM_TS_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: stream-ts-tokens, key: admin-token}
          # Goes on answering until the Service has stopped sending callers here.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: tls, mountPath: /etc/stream-ts/tls, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          # The root file system stays writable for Numba, which compiles again on a new processor.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        - name: tls
          secret: {secretName: stream-ts-tls, optional: true, defaultMode: 288} # 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-ts-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: stream-ts-server}
---
apiVersion: v1
kind: Service
metadata:
  name: stream-ts-server
spec:
  selector: {app: stream-ts-server}
  ports:
    - {name: http, port: 8000, targetPort: http}
