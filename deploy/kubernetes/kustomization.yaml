# docs/operating/deploy.md shows how to make the three secrets that these need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rankband
resources:
  - etcd.yaml
  - nodes.yaml
  - init.yaml
# The map's name holds a hash of the file, so a change restarts the nodes one by one.
configMapGenerator:
  - name: rankband
    files: [rankband.toml]
# Set newName to where you have pushed each.
images:
  - {name: rankband, newName: rankband, newTag: 0.2.0}
  - {name: rankband-etcd, newName: rankband-etcd, newTag: "3.4"}
