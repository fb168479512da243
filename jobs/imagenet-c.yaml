# The 15 standard corruptions of ImageNet-C at five severities, made on the fly, with their mCE. It runs as it is
# on 20 photos. For a figure worth quoting, give it the validation set in class folders:
#   rsweep run jobs/imagenet-c.yaml --out runs/imagenet-c 'data={source: /data/imagenet/val}'
name: imagenet-c
model:
  source: timm:resnet18.a1_in1k
data:
  source: package:foolbox/data/imagenet_*.jpg
  labels: {source: data/foolbox_photos.csv, id_column: file, column: label}
robustness:
  corruptions:
    algorithm:
      - imagecorruptions.gaussian_noise
      - imagecorruptions.shot_noise
      - imagecorruptions.impulse_noise
      - imagecorruptions.defocus_blur
      - imagecorruptions.glass_blur
      - imagecorruptions.motion_blur
      - imagecorruptions.zoom_blur
      - imagecorruptions.snow
      - imagecorruptions.frost
      - imagecorruptions.fog
      - imagecorruptions.brightness
      - imagecorruptions.contrast
      - imagecorruptions.elastic_transform
      - imagecorruptions.pixelate
      - imagecorruptions.jpeg_compression
    severity: [1, 2, 3, 4, 5]
