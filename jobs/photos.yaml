# An ImageNet classifier on the 20 ImageNet photos that foolbox ships. It runs as it is; the first run downloads
# the weights:
#   rsweep run jobs/photos.yaml --out runs/photos
name: photos
model:
  source: timm:resnet18.a1_in1k
data:
  source: package:foolbox/data/imagenet_*.jpg
  labels: {source: data/foolbox_photos.csv, id_column: file, column: label}
robustness:
  pgd:
    algorithm: torchattacks.PGD
    eps: [0.25/255, 0.5/255, 1/255, 2/255]
    constructor: {steps: 10, alpha: eps/4}
  weather:
    algorithm: [imagecorruptions.fog, imagecorruptions.snow]
    severity: [1, 3, 5]
  dark:
    algorithm: image.luminosity
    level: [-0.3, -0.6]
