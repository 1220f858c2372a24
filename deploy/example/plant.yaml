# The values from which `make manifests` renders deploy/manifests/plant.yaml.
image: registry.example/fedtwin:0.3.0
config: |
  name = "north"
  timezone = "Europe/Rome"

  [units.LF1]
  process = "lf"
  steel_mass_t = 100

  [kafka]
  bootstrap_servers = "kafka.north.example:9093"
  topics = ["events"]
  sasl = "SCRAM-SHA-512"
  username = "north"
  password_file = "/secrets/north-kafka/password"

  [access]
  url = "https://twins.north.example"

  [federation]
  coordinator = "hub.example:8443"
  twins = ["lf-temperature"]
partners: # These are made-up keys.
  south: |
    -----BEGIN PUBLIC KEY-----
    MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE9qAOVtYrEUbW+JHJLI36QEnQJl81
    oguOJJ2L6jbpInlepDXyQLi6N85dwb+j3E8TDMEsCzmgZUq3hQY1QswlYA==
    -----END PUBLIC KEY-----
  west: |
    -----BEGIN PUBLIC KEY-----
    MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEJroWWcxiHlSdubYCRxx7pTiaewlx
    LTTknl6nlhCPqVWOiMv4oFWEbnwRtAKAougfy+wLtV7IpXcpg2eIIY4DQA==
    -----END PUBLIC KEY-----
networkPolicy:
  egress:
    kafka: [{ to: [{ ipBlock: { cidr: 192.0.2.0/24 } }], ports: [{ port: 9093 }] }]
    federation: [{ to: [{ ipBlock: { cidr: 198.51.100.7/32 } }], ports: [{ port: 8443 }] }]
