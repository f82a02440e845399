apiVersion: v1
kind: ConfigMap
metadata: {name: slo-controller-config, namespace: koordinator-system}
data:
  resource-qos-config: |
    {
      "clusterStrategy": {
        "lsClass": {"resctrlQOS": {"enable": true, "catRangeStartPercent": 20, "catRangeEndPercent": 80}},
        "beClass": {"resctrlQOS": {"enable": true, "mbaPercent": 85}, "cpuQOS": {"enable": true}}
      },
      "nodeStrategies": [
        {
          "name": "busy",
          "nodeSelector": {"matchLabels": {"pool": "busy"}},
          "beClass": {"resctrlQOS": {"mbaPercent": 30}}
        }
      ]
    }
