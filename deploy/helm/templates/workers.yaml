{{- $isShared := include "oddedge.isShared" . }}
{{- if and (gt (int .Values.replicas) 1) (not $isShared) }}
{{- fail "several workers need shared state: set state.url, or state.accessMode to ReadWriteMany" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "oddedge.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A restore with its replay may take far longer than the default of ten minutes.
  progressDeadlineSeconds: 3600
  strategy:
    {{- if $isShared }}
    # The new worker stands by, which counts as ready, before an old one stops.
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "oddedge.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "oddedge.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ include "oddedge.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "oddedge.name" . }}
      automountServiceAccountToken: false
      # They would add ODDEDGE_* variables that are not settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        fsGroupChangePolicy: OnRootMismatch
        {{- with .Values.podUser }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "oddedge.selector" . | nindent 14 }}
      containers:
        - name: oddedge
          {{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args: [run]
          env:
            - {name: ODDEDGE_CONFIG, value: /etc/oddedge/oddedge.toml}
            {{- range $setting, $_ := .Values.secretFiles }}
            - {name: ODDEDGE_{{ upper $setting }}, value: /run/secrets/oddedge/{{ $setting }}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          # /healthz answers before torch has loaded, and all through a restore or a Kafka outage.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/oddedge, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not .Values.state.url }}
            - {name: state, mountPath: /var/lib/oddedge}
            {{- end }}
            {{- if .Values.secretFiles }}
            - {name: secrets, mountPath: /run/secrets/oddedge, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "oddedge.name" . }}}
        - name: tmp
          emptyDir: {sizeLimit: {{ .Values.tmpSize }}}
        {{- if not .Values.state.url }}
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.state.existingClaim | default (include "oddedge.name" .) | quote }}
        {{- end }}
        {{- with .Values.secretFiles }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $setting, $from := . }}
              - secret:
                  name: {{ quote $from.secret }}
                  items: [{key: {{ quote $from.key }}, path: {{ $setting }}}]
              {{- end }}
        {{- end }}
