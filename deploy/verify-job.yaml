# Runs `cachelet verify` on one node. Set the node's name and the agent's image:
#   sed 's/NODE_NAME/n7/; s|localhost/cachelet|registry.example/cachelet|' deploy/verify-job.yaml | kubectl create -f -
#   kubectl logs -n cachelet-system -f job/cachelet-verify
apiVersion: batch/v1
kind: Job
metadata:
  name: cachelet-verify
  namespace: cachelet-system
spec:
  backoffLimit: 0  # a failure is the answer, and another try would only load the node again
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cachelet
        app.kubernetes.io/component: verify
    spec:
      nodeName: NODE_NAME  # this bypasses the scheduler, so the node may be cordoned
      restartPolicy: Never
      hostPID: true  # to see whether the node runs workloads
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
        - operator: Exists
      containers:
        - name: verify
          image: localhost/cachelet:0.1.0
          imagePullPolicy: IfNotPresent
          args: [verify, --resctrl-root=/host/sys/fs/resctrl, --seconds=60]
          # It has no limits, because the capacity can only be measured with every CPU.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [DAC_OVERRIDE]  # resctrl's folders have no write bit
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: sys-fs, mountPath: /host/sys/fs, mountPropagation: HostToContainer}
            - {name: state, mountPath: /run/cachelet, readOnly: true}  # the agent's socket, for the pods' names
      volumes:
        - name: sys-fs
          hostPath: {path: /sys/fs, type: Directory}
        - name: state
          hostPath: {path: /run/cachelet, type: DirectoryOrCreate}
