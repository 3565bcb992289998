kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  disableDefaultCNI: true # create-cluster wires the nodes together itself
  # With Debian 12's nft, kube-proxy's nftables mode loses other Services when one is deleted.
  kubeProxyMode: iptables
nodes:
  - role: control-plane
  - role: worker
  - role: worker
kubeadmConfigPatches:
  # With one copy of each component, an election could only be lost, to a busy machine.
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        leader-elect: "false"
        kube-api-qps: "200"
        kube-api-burst: "400"
    scheduler:
      extraArgs:
        leader-elect: "false"
    etcd:
      local:
        imageRepository: localhost/control-plane
        imageTag: "3.5"
        extraArgs:
          unsafe-no-fsync: "true"
  - |
    kind: KubeletConfiguration
    cgroupDriver: cgroupfs
    cgroupRoot: /
    serializeImagePulls: false
    registryPullQPS: 0
