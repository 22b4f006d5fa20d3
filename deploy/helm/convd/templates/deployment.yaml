{{- if not (or .Values.tokens.secretName .Values.tls.mutual) }}
{{- fail "set tokens.secretName or tls.mutual: convd lets no stranger in" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "convd.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    # A cluster may have no spare GPU for a pod more.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "convd.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "convd.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: convd
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          args:
            - serve
            - --listen=0.0.0.0:50051
            - --http-listen=0.0.0.0:9464
            - --state-dir=/var/lib/convd
            - --require-gpu
            - --read-only
            - --log-json
            - --drain-delay=10
            - --drain-timeout=20
            - --max-connection-age=60
            - --tls-cert=/etc/convd/tls/tls.crt
            - --tls-key=/etc/convd/tls/tls.key
            {{- if .Values.tls.mutual }}
            - --tls-client-ca=/etc/convd/tls/ca.crt
            {{- end }}
            {{- if .Values.tokens.secretName }}
            - --token-file=/etc/convd/tokens/tokens
            {{- end }}
            {{- if .Values.models }}
            - --models=/etc/convd/models
            - --models-poll={{ .Values.modelsPollSeconds }}
            {{- end }}
            {{- if .Values.rest.enabled }}
            - --rest-listen=0.0.0.0:8000
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 9464}
            {{- if .Values.rest.enabled }}
            - {name: rest, containerPort: 8000}
            {{- end }}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/convd}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/convd/tls, readOnly: true}
            {{- if .Values.tokens.secretName }}
            - {name: tokens, mountPath: /etc/convd/tokens, readOnly: true}
            {{- end }}
            {{- if .Values.models }}
            - {name: models, mountPath: /etc/convd/models, readOnly: true}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: tls
          secret:
            secretName: {{ required "set tls.secretName" .Values.tls.secretName }}
            defaultMode: 288 # 0440
        {{- with .Values.tokens.secretName }}
        - name: tokens
          secret:
            secretName: {{ . }}
            defaultMode: 288
        {{- end }}
        {{- with .Values.models }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
