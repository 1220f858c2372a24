{{- with .Values.partners }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "metadata" (list $ "partners") | nindent 2 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
