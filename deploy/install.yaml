# Made by deploy/generate.sh from the chart. Name your image in both places where it says vmforecast:VERSION.
apiVersion: v1
kind: Namespace
metadata:
  name: vmforecast
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vmforecast
  namespace: "vmforecast"
  labels:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: vmforecast
      app.kubernetes.io/instance: "vmforecast"
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/managed-by: vmforecast, app.kubernetes.io/component: training}
    - ports: [{port: 8080}]
      from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: ["monitoring","keda","vmforecast"]

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vmforecast
  namespace: "vmforecast"
  labels:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: vmloadforecasters.vmforecast.io
spec:
  group: vmforecast.io
  names:
    kind: VmLoadForecaster
    plural: vmloadforecasters
    shortNames:
    - vlf
    singular: vmloadforecaster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.overview.vms
      name: VMs
      type: integer
    - jsonPath: .status.overview.model
      name: Model
      type: string
    - jsonPath: .status.overview.peak
      name: Peak
      type: string
    - jsonPath: .status.conditions[?(@.type=="Training")].reason
      name: Training
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Forecasts the loads of a group of virtual machines from their
          history in Prometheus.
        properties:
          spec:
            description: Which VMs to forecast, and how.
            properties:
              delta:
                default: 0.1
                description: 'The share of the training samples that SFE replaces
                  for the second network: those whose loads depend least on each other.
                  At 0 only one network is trained.'
                format: double
                type: number
                x-kubernetes-validations:
                - message: delta is the share of the samples that are replaced, so
                    it must be at least 0 and below 1
                  rule: self >= 0.0 && self < 1.0
              history:
                default: 14d
                description: How much of the past to learn from.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: history must be a duration from 5m to 400d, in whole d,
                    h, m and s, such as 1h30m
                  rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                    && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                    : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) >= 300 && ((self.contains(''d'') ? int(self.substring(0,
                    self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) <= 34560000'
              horizon:
                description: 'How far ahead to forecast: 1 to 288 steps, rounded up
                  to whole steps. The default is 1h.'
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: horizon must be a duration from 15s to 12d, in whole d,
                    h, m and s, such as 1h30m
                  rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                    && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                    : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) >= 15 && ((self.contains(''d'') ? int(self.substring(0,
                    self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) <= 1036800'
              leadTime:
                default: 15m
                description: How long new capacity takes to arrive. Each peak looks
                  this far past the next forecast.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: leadTime must be a duration from 0s to 12d, in whole d,
                    h, m and s, such as 1h30m
                  rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                    && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                    : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) >= 0 && ((self.contains(''d'') ? int(self.substring(0,
                    self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) <= 1036800'
              loads:
                default:
                - name: cpu
                - name: memory
                description: The loads to forecast together.
                items:
                  properties:
                    max:
                      description: The highest value that the load can have. By default
                        a load with a query has none.
                      format: double
                      nullable: true
                      type: number
                    min:
                      description: The lowest value that the load can have. The default
                        is 0.
                      format: double
                      nullable: true
                      type: number
                    name:
                      description: The load's name in the forecast. The exporter's
                        cpu and memory are ratios from 0 to 1, and its disk and network
                        are bytes a second.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: a load's name must be letters and digits, with _,
                          . or - between them
                        rule: self.matches('^[a-zA-Z0-9]([a-zA-Z0-9_.-]*[a-zA-Z0-9])?$')
                    query:
                      description: PromQL that gives one series for each VM, named
                        by targets.vmLabel.
                      maxLength: 16384
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a load needs a query unless it is the exporter's cpu,
                      memory, disk or network
                    rule: has(self.query) || self.name in ['cpu', 'memory', 'disk',
                      'network']
                  - message: a load's max must be above its min, which is 0 by default
                    rule: '!has(self.max) || self.max > (has(self.min) ? self.min
                      : 0.0)'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: loads must name at least one load
                  rule: size(self) > 0
              method:
                default: Fleet
                description: Fleet tunes one pretrained network on all the VMs. PerVm
                  trains a network for each VM, of which there may be 200.
                enum:
                - Fleet
                - PerVm
                type: string
              prometheus:
                default:
                  scrapeInterval: 1m
                description: Where the history comes from.
                properties:
                  credentialsSecret:
                    description: 'A Secret in this namespace with the label vmforecast.io/credentials:
                      "true", and any of the keys token, username and password, ca.crt,
                      and tls.crt with tls.key. It is read anew at each step.'
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: credentialsSecret must be the name of a Secret in the
                        forecaster's namespace
                      rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
                  headers:
                    additionalProperties:
                      maxLength: 1024
                      type: string
                    description: Headers for each query, such as the tenant's X-Scope-OrgID.
                      They are no place for a secret.
                    maxProperties: 16
                    type: object
                  replicaLabels:
                    description: Labels in which copies of one series differ, beside
                      job, service, replica and prometheus_replica.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: 'each name in replicaLabels must be a Prometheus label
                        name: letters, digits and _'
                      rule: self.all(key, key.matches('^[a-zA-Z_][a-zA-Z0-9_]*$'))
                  scrapeInterval:
                    default: 1m
                    description: How often Prometheus scrapes the VMs. Rates span
                      at least four scrapes, and a step is read one scrape and 30s
                      after it ends.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: scrapeInterval must be a duration from 1s to 1h, in
                        whole d, h, m and s, such as 1h30m
                      rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                        && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                        : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                        + 1)).getSeconds()) >= 1 && ((self.contains(''d'') ? int(self.substring(0,
                        self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                        + 1)).getSeconds()) <= 3600'
                  url:
                    description: The base URL. The default is the chart's. Another
                      must be a Service of the cluster, such as http://prometheus.monitoring.svc:9090,
                      or be listed in the chart's prometheus.allowedUrls.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: url must start with http:// or https://, and hold no
                        credentials and no query
                      rule: self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')
                type: object
                x-kubernetes-validations:
                - message: credentialsSecret and headers need a url beside them; the
                    chart alone says how its own Prometheus is called
                  rule: has(self.url) || !has(self.credentialsSecret) && !has(self.headers)
              quantile:
                default: 0.9
                description: 'The quantile whose highest value is published as the
                  peak: from 0.5 to 0.99.'
                format: double
                type: number
                x-kubernetes-validations:
                - message: quantile must be from 0.5 to 0.99
                  rule: self >= 0.5 && self <= 0.99
              step:
                description: 'The time between samples, and between forecasts: from
                  15s to 1h. The default is 5m, or the nearest step that suits the
                  horizon.'
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: step must be a duration from 15s to 1h, in whole d, h,
                    m and s, such as 1h30m
                  rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                    && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                    : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) >= 15 && ((self.contains(''d'') ? int(self.substring(0,
                    self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                    + 1)).getSeconds()) <= 3600'
              suspend:
                default: false
                description: Stops queries and new training Jobs. The last forecast
                  stays until it expires.
                type: boolean
              targets:
                default:
                  exporter: NodeExporter
                description: The VMs to forecast. By default, every VM that the exporter
                  reports.
                properties:
                  diskDevices:
                    description: A regular expression for node_exporter's disks. The
                      default leaves out LVM and RAID, which would count twice.
                    maxLength: 256
                    nullable: true
                    type: string
                  exporter:
                    default: NodeExporter
                    description: The exporter whose metrics give the loads that have
                      no query of their own.
                    enum:
                    - NodeExporter
                    - WindowsExporter
                    - KubeVirt
                    - Libvirt
                    - VMware
                    - Proxmox
                    - CAdvisor
                    type: string
                  matchLabels:
                    additionalProperties:
                      maxLength: 1024
                      type: string
                    description: Prometheus labels that the VMs' series must have.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: 'each name in matchLabels must be a Prometheus label
                        name: letters, digits and _'
                      rule: self.all(key, key.matches('^[a-zA-Z_][a-zA-Z0-9_]*$'))
                  nameLabels:
                    description: More labels whose values go in front of a VM's name,
                      such as cluster where several share a Prometheus.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-validations:
                    - message: 'each name in nameLabels must be a Prometheus label
                        name: letters, digits and _'
                      rule: self.all(key, key.matches('^[a-zA-Z_][a-zA-Z0-9_]*$'))
                  names:
                    description: Forecasts only the VMs with these names.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 10000
                    type: array
                  networkDevices:
                    description: A regular expression for node_exporter's network
                      devices. The default leaves out bridges and VLANs.
                    maxLength: 256
                    nullable: true
                    type: string
                  vmLabel:
                    description: The label that names a VM in a load's own query.
                      The default is the exporter's, such as instance.
                    maxLength: 256
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: 'vmLabel must be a Prometheus label name: letters,
                        digits and _'
                      rule: self.matches('^[a-zA-Z_][a-zA-Z0-9_]*$')
                type: object
              training:
                default:
                  accelerator: Auto
                  interval: 24h
                  seed: 0
                  shards: 1
                  timeout: 1h
                description: When and where the training Jobs run.
                properties:
                  accelerator:
                    default: Auto
                    description: Gpu, Cpu or Auto. Auto asks for a GPU if the chart
                      names a CUDA image, and moves to the CPU if that Job fails or
                      does not start in time.
                    enum:
                    - Auto
                    - Gpu
                    - Cpu
                    type: string
                  interval:
                    default: 24h
                    description: The time from one training Job's end to the next
                      one's start.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: interval must be a duration from 1m to 365d, in whole
                        d, h, m and s, such as 1h30m
                      rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                        && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                        : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                        + 1)).getSeconds()) >= 60 && ((self.contains(''d'') ? int(self.substring(0,
                        self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                        + 1)).getSeconds()) <= 31536000'
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the Job, such as a Kueue queue's name.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the Job's node must have.
                    type: object
                  resources:
                    description: The Job's CPU and memory, in place of the chart's.
                      It uses as many threads as its CPU limit.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          description: "Quantity is a fixed-point representation of
                            a number. It provides convenient marshaling/unmarshaling
                            in JSON and YAML, in addition to String() and AsInt64()
                            accessors.  The serialization format is:  ``` <quantity>
                            \       ::= <signedNumber><suffix>  \t(Note that <suffix>
                            may be empty, from the \"\" case in <decimalSI>.)  <digit>
                            \          ::= 0 | 1 | ... | 9 <digits>          ::= <digit>
                            | <digit><digits> <number>          ::= <digits> | <digits>.<digits>
                            | <digits>. | .<digits> <sign>            ::= \"+\" |
                            \"-\" <signedNumber>    ::= <number> | <sign><number>
                            <suffix>          ::= <binarySI> | <decimalExponent> |
                            <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti |
                            Pi | Ei  \t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)
                            \ <decimalSI>       ::= m | \"\" | k | M | G | T | P |
                            E  \t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose
                            the capitalization.)  <decimalExponent> ::= \"e\" <signedNumber>
                            | \"E\" <signedNumber> ```  No matter which of the three
                            exponent forms is used, no quantity may represent a number
                            greater than 2^63-1 in magnitude, nor may it have more
                            than 3 decimal places. Numbers larger or more precise
                            will be capped or rounded up. (E.g.: 0.1m will rounded
                            up to 1m.) This may be extended in the future if we require
                            larger or smaller quantities.  When a Quantity is parsed
                            from a string, it will remember the type of suffix it
                            had, and will use the same type again when it is serialized.
                            \ Before serializing, Quantity will be put in \"canonical
                            form\". This means that Exponent/suffix will be adjusted
                            up or down (with a corresponding increase or decrease
                            in Mantissa) such that:  - No precision is lost - No fractional
                            digits will be emitted - The exponent (or suffix) is as
                            large as possible.  The sign will be omitted unless the
                            number is negative.  Examples:  - 1.5 will be serialized
                            as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"
                            \ Note that the quantity will NEVER be internally represented
                            by a floating point number. That is the whole point of
                            this exercise.  Non-canonical values will still parse
                            as long as they are well formed, but will be re-emitted
                            in their canonical form. (So always use canonical form,
                            or don't diff.)  This format is intended to make it difficult
                            to use these numbers without writing some sort of special
                            handling code in the hopes that that will cause implementors
                            to also use a fixed point implementation."
                          x-kubernetes-int-or-string: true
                        description: The most that the Job may use, by resource.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          description: "Quantity is a fixed-point representation of
                            a number. It provides convenient marshaling/unmarshaling
                            in JSON and YAML, in addition to String() and AsInt64()
                            accessors.  The serialization format is:  ``` <quantity>
                            \       ::= <signedNumber><suffix>  \t(Note that <suffix>
                            may be empty, from the \"\" case in <decimalSI>.)  <digit>
                            \          ::= 0 | 1 | ... | 9 <digits>          ::= <digit>
                            | <digit><digits> <number>          ::= <digits> | <digits>.<digits>
                            | <digits>. | .<digits> <sign>            ::= \"+\" |
                            \"-\" <signedNumber>    ::= <number> | <sign><number>
                            <suffix>          ::= <binarySI> | <decimalExponent> |
                            <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti |
                            Pi | Ei  \t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)
                            \ <decimalSI>       ::= m | \"\" | k | M | G | T | P |
                            E  \t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose
                            the capitalization.)  <decimalExponent> ::= \"e\" <signedNumber>
                            | \"E\" <signedNumber> ```  No matter which of the three
                            exponent forms is used, no quantity may represent a number
                            greater than 2^63-1 in magnitude, nor may it have more
                            than 3 decimal places. Numbers larger or more precise
                            will be capped or rounded up. (E.g.: 0.1m will rounded
                            up to 1m.) This may be extended in the future if we require
                            larger or smaller quantities.  When a Quantity is parsed
                            from a string, it will remember the type of suffix it
                            had, and will use the same type again when it is serialized.
                            \ Before serializing, Quantity will be put in \"canonical
                            form\". This means that Exponent/suffix will be adjusted
                            up or down (with a corresponding increase or decrease
                            in Mantissa) such that:  - No precision is lost - No fractional
                            digits will be emitted - The exponent (or suffix) is as
                            large as possible.  The sign will be omitted unless the
                            number is negative.  Examples:  - 1.5 will be serialized
                            as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"
                            \ Note that the quantity will NEVER be internally represented
                            by a floating point number. That is the whole point of
                            this exercise.  Non-canonical values will still parse
                            as long as they are well formed, but will be re-emitted
                            in their canonical form. (So always use canonical form,
                            or don't diff.)  This format is intended to make it difficult
                            to use these numbers without writing some sort of special
                            handling code in the hopes that that will cause implementors
                            to also use a fixed point implementation."
                          x-kubernetes-int-or-string: true
                        description: What the scheduler sets aside, by resource.
                        nullable: true
                        type: object
                    type: object
                  runtimeClassName:
                    description: The runtime class of the Job's pod.
                    nullable: true
                    type: string
                  seed:
                    default: 0
                    description: The same seed and history give the same model.
                    format: int64
                    type: integer
                  shards:
                    default: 1
                    description: The pods that share the VMs of a PerVm forecaster,
                      from 1 to 64. The model is the same for any number.
                    format: int32
                    type: integer
                    x-kubernetes-validations:
                    - message: shards must be from 1 to 64
                      rule: self >= 1 && self <= 64
                  timeout:
                    default: 1h
                    description: A Job that has not finished in this time, waiting
                      included, fails.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: timeout must be a duration from 10s to 7d, in whole
                        d, h, m and s, such as 1h30m
                      rule: 'self != '''' && self.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                        && ((self.contains(''d'') ? int(self.substring(0, self.indexOf(''d'')))
                        : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                        + 1)).getSeconds()) >= 10 && ((self.contains(''d'') ? int(self.substring(0,
                        self.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.substring(self.indexOf(''d'')
                        + 1)).getSeconds()) <= 604800'
                  tolerations:
                    description: Taints that the Job's pod tolerates.
                    items:
                      description: The pod this Toleration is attached to tolerates
                        any taint that matches the triple <key,value,effect> using
                        the matching operator <operator>.
                      properties:
                        effect:
                          description: Effect indicates the taint effect to match.
                            Empty means match all taint effects. When specified, allowed
                            values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Key is the taint key that the toleration applies
                            to. Empty means match all taint keys. If the key is empty,
                            operator must be Exists; this combination means to match
                            all values and all keys.
                          type: string
                        operator:
                          description: Operator represents a key's relationship to
                            the value. Valid operators are Exists and Equal. Defaults
                            to Equal. Exists is equivalent to wildcard for value,
                            so that a pod can tolerate all taints of a particular
                            category.
                          type: string
                        tolerationSeconds:
                          description: TolerationSeconds represents the period of
                            time the toleration (which must be of effect NoExecute,
                            otherwise this field is ignored) tolerates the taint.
                            By default, it is not set, which means tolerate the taint
                            forever (do not evict). Zero and negative values will
                            be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: Value is the taint value the toleration matches
                            to. If the operator is Exists, the value should be empty,
                            otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              windowSize:
                default: 8
                description: The steps in a sample's window, from 2 to 64. SFE measures
                  the loads' dependence over it. PerVm's network reads only this window;
                  Fleet looks for past moments that match it.
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: windowSize must be from 2 to 64 steps
                  rule: self >= 2 && self <= 64
            type: object
            x-kubernetes-validations:
            - message: horizon must be at least one step long; lengthen horizon or
                shorten step
              rule: '!(has(self.step) && has(self.horizon) && self.step != '''' &&
                self.step.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                && self.horizon != '''' && self.horizon.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$''))
                || ((self.step.contains(''d'') ? int(self.step.substring(0, self.step.indexOf(''d'')))
                : 0) * 86400 + duration(''0s'' + self.step.substring(self.step.indexOf(''d'')
                + 1)).getSeconds()) <= 1 * ((self.horizon.contains(''d'') ? int(self.horizon.substring(0,
                self.horizon.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.horizon.substring(self.horizon.indexOf(''d'')
                + 1)).getSeconds())'
            - message: horizon must be at most 288 steps long; shorten horizon or
                lengthen step
              rule: '!(has(self.horizon) && has(self.step) && self.horizon != ''''
                && self.horizon.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$'')
                && self.step != '''' && self.step.matches(''^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$''))
                || ((self.horizon.contains(''d'') ? int(self.horizon.substring(0,
                self.horizon.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.horizon.substring(self.horizon.indexOf(''d'')
                + 1)).getSeconds()) <= 288 * ((self.step.contains(''d'') ? int(self.step.substring(0,
                self.step.indexOf(''d''))) : 0) * 86400 + duration(''0s'' + self.step.substring(self.step.indexOf(''d'')
                + 1)).getSeconds())'
          status:
            default:
              observedGeneration: -1
            description: The forecast, the model behind it, and why they are as they
              are.
            nullable: true
            properties:
              accuracy:
                additionalProperties:
                  properties:
                    error:
                      description: The RMSE of the total's mean, over the first 12
                        steps of each forecast.
                      format: double
                      type: number
                    lastValueError:
                      description: The same for repeating the last value.
                      format: double
                      type: number
                    p90Coverage:
                      description: The share of the total's values that stayed at
                        or below p90. It should be near 0.9.
                      format: double
                      type: number
                    vmErrorRatio:
                      description: The pinball loss of up to 16 VMs, as a ratio to
                        the last value's.
                      format: double
                      nullable: true
                      type: number
                  required:
                  - error
                  - lastValueError
                  - p90Coverage
                  type: object
                description: By load, how the forecasts have done since the operator
                  started. An error counts half after 144 steps.
                type: object
                x-kubernetes-map-type: atomic
              conditions:
                description: 'Ready: a valid forecast is being served. SourceReady:
                  Prometheus gives recent samples. Trained: a Job''s model is in use.
                  Training: a Job is running. Stalled: the spec must change.'
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              forecast:
                description: The current forecast. It is absent, and never 0, when
                  there is no valid one.
                nullable: true
                properties:
                  omittedVms:
                    description: How many VMs are left out to keep the status small.
                      The operator's endpoint has them all.
                    format: int64
                    nullable: true
                    type: integer
                  origin:
                    description: The time of the last sample used. The first value
                      of each list is one step later.
                    format: date-time
                    type: string
                  step:
                    description: The time between values.
                    type: string
                  total:
                    additionalProperties:
                      properties:
                        mean:
                          description: The expected value at each step.
                          items:
                            format: double
                            type: number
                          type: array
                        p10:
                          description: The load should be below this one time in ten.
                          items:
                            format: double
                            type: number
                          type: array
                        p50:
                          description: The median at each step.
                          items:
                            format: double
                            type: number
                          type: array
                        p90:
                          description: The load should be above this one time in ten.
                          items:
                            format: double
                            type: number
                          type: array
                        peak:
                          description: The highest value of spec.quantile until spec.leadTime
                            after the next forecast.
                          format: double
                          type: number
                        source:
                          description: What made the forecast. A VM's load has it
                            only where it differs from the VM's.
                          enum:
                          - Baseline
                          - Pretrained
                          - Trained
                          - null
                          nullable: true
                          type: string
                      required:
                      - mean
                      - p10
                      - p50
                      - p90
                      - peak
                      type: object
                    description: The sum over the VMs, by load. It is forecast as
                      a series of its own, since the sum of the VMs' quantiles is
                      not a quantile of their sum.
                    type: object
                    x-kubernetes-map-type: atomic
                  validUntil:
                    description: The forecast is withdrawn at this time unless a newer
                      one has replaced it.
                    format: date-time
                    type: string
                  vms:
                    description: Each VM's forecast, in order of name.
                    items:
                      properties:
                        loads:
                          additionalProperties:
                            properties:
                              mean:
                                description: The expected value at each step.
                                items:
                                  format: double
                                  type: number
                                type: array
                              p10:
                                description: The load should be below this one time
                                  in ten.
                                items:
                                  format: double
                                  type: number
                                type: array
                              p50:
                                description: The median at each step.
                                items:
                                  format: double
                                  type: number
                                type: array
                              p90:
                                description: The load should be above this one time
                                  in ten.
                                items:
                                  format: double
                                  type: number
                                type: array
                              peak:
                                description: The highest value of spec.quantile until
                                  spec.leadTime after the next forecast.
                                format: double
                                type: number
                              source:
                                description: What made the forecast. A VM's load has
                                  it only where it differs from the VM's.
                                enum:
                                - Baseline
                                - Pretrained
                                - Trained
                                - null
                                nullable: true
                                type: string
                            required:
                            - mean
                            - p10
                            - p50
                            - p90
                            - peak
                            type: object
                          description: The forecasts by load.
                          type: object
                        name:
                          description: The VM's name.
                          type: string
                        source:
                          description: 'What made the forecast: a Trained network,
                            the Pretrained one, or a Baseline.'
                          enum:
                          - Baseline
                          - Pretrained
                          - Trained
                          type: string
                        variant:
                          description: Which of its two networks the VM got, under
                            the PerVm method.
                          enum:
                          - Plain
                          - Enhanced
                          - null
                          nullable: true
                          type: string
                      required:
                      - loads
                      - name
                      - source
                      type: object
                    type: array
                required:
                - origin
                - step
                - total
                - validUntil
                type: object
              history:
                description: How much history there really is.
                nullable: true
                properties:
                  from:
                    description: The time of the oldest sample.
                    format: date-time
                    type: string
                  span:
                    description: The time that the samples cover.
                    type: string
                required:
                - from
                - span
                type: object
              model:
                description: The result of the last training that succeeded.
                nullable: true
                properties:
                  device:
                    description: 'What it was trained on: cpu, or cuda with the GPU''s
                      name.'
                    type: string
                  method:
                    description: The method that was trained.
                    enum:
                    - Fleet
                    - PerVm
                    type: string
                  note:
                    description: Why only one network was trained, if so.
                    nullable: true
                    type: string
                  outcome:
                    description: Whether the new network Replaced the one being served,
                      or was no better than it.
                    enum:
                    - Replaced
                    - KeptPrevious
                    - KeptPretrained
                    type: string
                  trainedAt:
                    description: When the model was stored.
                    format: date-time
                    nullable: true
                    type: string
                  trainedThrough:
                    description: The time of the last sample that training saw.
                    format: date-time
                    type: string
                  validation:
                    description: Errors on the end of the history, which no network
                      was trained on. Lower is better.
                    properties:
                      enhanced:
                        description: The network trained on SFE's samples.
                        format: double
                        nullable: true
                        type: number
                      lastValue:
                        description: Repeating the last value.
                        format: double
                        type: number
                      measure:
                        description: What the figures measure.
                        type: string
                      plain:
                        description: The network trained on the plain samples.
                        format: double
                        type: number
                      pretrained:
                        description: The pretrained network, untuned.
                        format: double
                        nullable: true
                        type: number
                      previous:
                        description: The model that was being served.
                        format: double
                        nullable: true
                        type: number
                      seasonal:
                        description: Repeating last week, or yesterday where there
                          is no last week.
                        format: double
                        type: number
                    required:
                    - lastValue
                    - measure
                    - plain
                    - seasonal
                    type: object
                  variant:
                    description: 'The network with the lower validation error: Plain,
                      or Enhanced by SFE.'
                    enum:
                    - Plain
                    - Enhanced
                    type: string
                  vms:
                    description: How many VMs there were.
                    format: int64
                    type: integer
                required:
                - device
                - method
                - outcome
                - trainedThrough
                - validation
                - variant
                - vms
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              omittedFindings:
                description: How many more entries skipped and warnings would have.
                format: int64
                nullable: true
                type: integer
              overview:
                description: The columns of kubectl get.
                nullable: true
                properties:
                  model:
                    description: 'What makes the forecast: Baseline, Pretrained, or
                      the trained variant, Plain or Enhanced.'
                    type: string
                  peak:
                    description: The total's peak for the first load.
                    type: string
                  vms:
                    description: How many VMs have a forecast.
                    format: int64
                    type: integer
                required:
                - model
                - peak
                - vms
                type: object
              saturated:
                additionalProperties:
                  format: double
                  type: number
                description: By load, the share of the VMs within 5% of its max. Their
                  demand is higher than it looks.
                type: object
                x-kubernetes-map-type: atomic
              skipped:
                description: VMs, or single loads of theirs, that have no forecast.
                items:
                  properties:
                    load:
                      description: The load, unless all the VM's loads are meant.
                      nullable: true
                      type: string
                    message:
                      description: What was found, and what to do.
                      type: string
                    name:
                      description: The VM's name, or * for all.
                      type: string
                    reason:
                      description: The kind of fault.
                      enum:
                      - NoSamples
                      - NoRecentSamples
                      - AmbiguousSeries
                      - WrongUnit
                      - StrayValues
                      - BareCounter
                      - UnreadHistory
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              training:
                description: The last training Job. This record outlives it.
                nullable: true
                properties:
                  drifts:
                    description: How many Jobs in a row drift has started. Each doubles
                      the wait for the next.
                    format: int32
                    type: integer
                  failures:
                    description: How many Jobs in a row have failed. Each doubles
                      the wait for the next.
                    format: int32
                    type: integer
                  fingerprint:
                    description: A hash of the settings that shape the model.
                    type: string
                  finishedAt:
                    description: When it was seen to end.
                    format: date-time
                    nullable: true
                    type: string
                  gpu:
                    description: Whether it asked for a GPU.
                    type: boolean
                  job:
                    description: The Job's name.
                    type: string
                  message:
                    description: What holds it up, or why it failed.
                    nullable: true
                    type: string
                  number:
                    description: Counts this forecaster's Jobs from 1.
                    format: int64
                    type: integer
                  runNow:
                    description: The value that the annotation vmforecast.io/run-now
                      had when it started.
                    nullable: true
                    type: string
                  shards:
                    description: How many pods share its VMs.
                    format: int32
                    type: integer
                  startedAt:
                    description: When it was created.
                    format: date-time
                    type: string
                  state:
                    description: How it is doing, or how it ended.
                    enum:
                    - JobRunning
                    - JobPending
                    - JobSucceeded
                    - JobCancelled
                    - JobFailed
                    - OutOfMemory
                    - DeadlineExceeded
                    - GpuUnavailable
                    type: string
                  through:
                    description: The time of the last sample that it is given.
                    format: date-time
                    type: string
                  trigger:
                    description: Why it was started.
                    enum:
                    - NoModel
                    - SettingsChanged
                    - Interval
                    - Requested
                    - Retry
                    - Drift
                    - CpuFallback
                    type: string
                required:
                - drifts
                - failures
                - fingerprint
                - gpu
                - job
                - number
                - shards
                - startedAt
                - state
                - through
                - trigger
                type: object
              warnings:
                description: Faults in the data of loads that have a forecast all
                  the same.
                items:
                  properties:
                    load:
                      description: The load, unless all the VM's loads are meant.
                      nullable: true
                      type: string
                    message:
                      description: What was found, and what to do.
                      type: string
                    name:
                      description: The VM's name, or * for all.
                      type: string
                    reason:
                      description: The kind of fault.
                      enum:
                      - NoSamples
                      - NoRecentSamples
                      - AmbiguousSeries
                      - WrongUnit
                      - StrayValues
                      - BareCounter
                      - UnreadHistory
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: VmLoadForecaster
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: vmforecast
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/version: 0.1.0
  name: vmforecast
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [get, list, watch]}
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
  # To say why a Job failed, and to tell which Job is calling.
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  # Models. None is ever changed in place.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # To see that a Service which a forecaster names does not lead out of the cluster.
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # To check the Jobs' tokens.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: vmforecast
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/version: 0.1.0
  name: vmforecast-edit
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: vmforecast
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/version: 0.1.0
  name: vmforecast-view
rules:
  - {apiGroups: [vmforecast.io], resources: [vmloadforecasters], verbs: [get, list, watch]}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: vmforecast
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/version: 0.1.0
  name: vmforecast
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vmforecast}
subjects: [{"kind":"ServiceAccount","name":"vmforecast","namespace":"vmforecast"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vmforecast-leader
  namespace: "vmforecast"
  labels:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vmforecast], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vmforecast-leader
  namespace: "vmforecast"
  labels:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vmforecast-leader}
subjects: [{"kind":"ServiceAccount","name":"vmforecast","namespace":"vmforecast"}]
---
apiVersion: v1
kind: Service
metadata:
  name: vmforecast
  namespace: "vmforecast"
  labels:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: jobs, port: 8081, targetPort: jobs}

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vmforecast
  namespace: "vmforecast"
  labels:
    app.kubernetes.io/name: vmforecast
    app.kubernetes.io/instance: "vmforecast"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  # A new pod is ready once it has read the histories, so an upgrade leaves no gap.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: vmforecast
      app.kubernetes.io/instance: "vmforecast"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vmforecast
        app.kubernetes.io/instance: "vmforecast"
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: vmforecast
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: vmforecast
                    app.kubernetes.io/instance: "vmforecast"
      containers:
        - name: operator
          image: "vmforecast:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - --own-url=http://vmforecast.vmforecast.svc:8081
            - --lease=vmforecast
            - "--jobs={\"image\":\"vmforecast:0.1.0\",\"pullPolicy\":\"IfNotPresent\",\"pullSecrets\":[],\"resources\":{\"limits\":{\"cpu\":\"2\",\"memory\":\"2Gi\"},\"requests\":{\"cpu\":\"500m\",\"memory\":\"256Mi\"}}}"
            - --allow-services
          env:
            - name: VMFORECAST_MEMORY
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
            - {name: RUST_LOG, value: "info"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: jobs, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              cpu: "2"
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
