# An invented machine with one socket, so that the pods of the rehearsal share its memory.
apiVersion: cachelet.io/v1alpha1
kind: HardwareProfile
name: one-socket
l3: {domains: [0], ways: 10, sizeBytes: 20971520, closids: 8}
mb: {domains: [0], closids: 8}
monitoring: {domains: [0], rmids: 128}
