# Replicas that track the frames clients send, with TLS and a token. docs/deployment.md makes the secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bodyforest
spec:
  replicas: 3
  selector:
    matchLabels: { app: bodyforest }
  template:
    metadata:
      labels: { app: bodyforest }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be named BODYFOREST_*, like the server's options
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: bodyforest
          image: bodyforest:cpu # push it to your registry, and name it here
          args: [serve, --no-viewer, --max-streams, "4", --drain-seconds, "20"]
          env:
            - { name: BODYFOREST_TLS_CERT, value: /etc/bodyforest/tls.crt }
            - { name: BODYFOREST_TLS_KEY, value: /etc/bodyforest/tls.key }
            - { name: BODYFOREST_TOKEN_FILE, value: /etc/bodyforest/token }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 8051 }
          # Kubernetes's gRPC probe cannot use TLS. A new pod compiles its kernels before it serves.
          startupProbe:
            httpGet: { path: /healthz, port: metrics, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /healthz, port: metrics, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: # no CPU limit: throttling stalls frames
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secret, mountPath: /etc/bodyforest, readOnly: true }
            - { name: kernels, mountPath: /var/cache/bodyforest }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: secret, secret: { secretName: bodyforest, defaultMode: 288 } } # 0440
        - { name: kernels, emptyDir: {} }
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: bodyforest
spec:
  selector: { app: bodyforest }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
