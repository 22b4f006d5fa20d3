# Headless: its name resolves to every ready pod, and the clients take them in turn.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "convd.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "convd.labels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 9464, targetPort: http}
    {{- if .Values.rest.enabled }}
    - {name: rest, port: 8000, targetPort: rest}
    {{- end }}
