apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - podberth.yaml
images:
  # Set newName to where you pushed the image.
  - {name: podberth, newName: podberth}
