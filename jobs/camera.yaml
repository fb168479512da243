# A camera in the field: what may happen to its pictures, in physical units, and how much the model may lose.
# It runs as it is on 20 photos, which are too few to settle most verdicts: expect exit code 4 or 3, and read how
# many samples would settle them. Then give it your own pictures:
#   rsweep run jobs/camera.yaml --out runs/camera 'data={source: /data/field}'
name: camera
model:
  source: timm:resnet18.a1_in1k
data:
  source: package:foolbox/data/imagenet_*.jpg
  labels: {source: data/foolbox_photos.csv, id_column: file, column: label}
robustness:
  dusk:
    algorithm: image.luminosity
    level: [-0.3, -0.6]                 # 30% and 60% darker
    label_preserving: exposure does not change what is in the picture
  night:                                # dark, then the sensor's noise
    algorithm: image.luminosity
    level: [-0.5, -0.7]
    then: [{algorithm: image.gaussian_noise, level: 0.02}]
  loose_mount:
    algorithm: image.rotation
    level: [2, 5, 10]                   # degrees
  out_of_focus:
    algorithm: image.gaussian_blur
    level: [0.5, 1, 2]                  # sigma in pixels
  dirt:
    algorithm: image.occlusion
    level: [0.02, 0.05]                 # share of the picture
  weak_link:
    algorithm: image.jpeg
    level: [70, 40, 20]                 # JPEG quality
  weather:
    algorithm: [imagecorruptions.fog, imagecorruptions.snow]
    severity: [1, 2]
metrics: [accuracy, confident_error_rate]
requirements:
  - {assessor: dusk, level: -0.3, max_drop: 0.05}
  - {assessor: night, level: -0.5, max_drop: 0.15}
  - {assessor: loose_mount, level: 5, max_drop: 0.05}
  - {assessor: out_of_focus, level: 1, max_drop: 0.10}
  - {assessor: weak_link, level: 40, min_retention: 0.9}
  - {assessor: weather, level: 1, metric: confident_error_rate, max_value: 0.05}
