"""One spec in each form, for several tests."""

SHORT = """\
name: release-check
model:
  source: nets.py:resnet20  # a factory
  weights: weights/cifar.safetensors
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  trained_with: [image.crop]
data:
  source: test.npz
  labels: {source: labels.csv, id_column: file, column: label}
  limit: 1000
robustness:
  pgd:
    algorithm: torchattacks.PGD
    eps: [1/255, 4/255, 2/255]
    constructor: {steps: 10, alpha: eps/4}
  weather:
    algorithm: [imagecorruptions.fog, imagecorruptions.snow]
    severity: [1, 2, 3, 4, 5]
  dark:
    algorithm: image.luminosity
    level: [-0.4, -0.1, -0.2]
    label_preserving: "a café, by night, is a café"
slices: [label, [label, camera], {night: "hour >= 20"}]
metrics: [accuracy]
requirements:
  - {assessor: weather, level: 3, metric: accuracy, max_drop: 0.10, slice: camera}
ci: {method: wilson, level: 0.95}
shortcuts: true
resources: {gpus_per_task: 0.5}
tracking: {uri: "sqlite:///mlflow.db", experiment: release}
"""

RAITAP = """\
defaults: [raitap_schema, _self_]
experiment_name: audit
hardware: cpu
seed: 3
model: {source: state.pth, arch: resnet18, num_classes: 7, pretrained: false, class_names: null}
data:
  name: skin
  description: lesions
  source: images
  forward_batch_size: 8
  preprocessing: model-bundled
  model_input_transformation: null
  input_metadata: {kind: image, layout: NCHW}
  labels: {source: labels.csv, id_column: image, column: null, encoding: one_hot, id_strategy: stem}
transparency: {saliency: {_target_: CaptumExplainer}}
metrics: {_target_: ClassificationMetrics, num_classes: 7}
reporting: {_target_: PDFReporter}
tracking: {_target_: MLFlowTracker, backend_store_uri: "sqlite:///db/m.db", default_artifact_root: art}
robustness:
  quick:
    _target_: TorchattacksAssessor
    algorithm: BIM
    constructor: {eps: 0.004, alpha: 1e-3, steps: 5}
    raitap: {batch_size: 16, progress_desc: quick attack, show_sample_names: true}
  round:
    _target_: raitap.robustness.FoolboxAssessor
    algorithm: L2PGD
    call: {epsilons: [0.25, 0.1]}
    visualisers:
      - {_target_: ImagePairVisualiser, constructor: {max_samples: 2}, call: {show_sample_names: true}}
      - {_target_: a.b.PerturbationHeatmapVisualiser, constructor: {aggregate_channels: max_abs}}
  mist:
    _target_: ImageCorruptionsAssessor
    algorithm: fog
    constructor: {severity: 2}
    runtime: {ci_method: clopper_pearson, ci_level: 0.99}
    visualisers: [{_target_: CorruptionAccuracyVisualiser}]
"""
