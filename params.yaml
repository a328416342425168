# Every key is explained in the manual's "Parameters" page. null means "choose for me".
seed: 0

source:
  path: data/inat2021/val  # a folder of photos, or a CSV or Parquet table
  download: val  # fetched when the path is missing: val, train_mini or null
  include: Animalia/Chordata
  far_ood: 1000  # photos sampled from outside `include`
  ranks: null  # for nested folders, such as [class, order]
  root: null  # the folder that a table's paths start from, seen from the table's own
  environment_column: null  # a table column to use in place of clustering
  extra_ood: {}  # further OOD sets, as name: folder

embed:
  model: ViT-B-32-quickgelu
  pretrained: openai
  device: auto  # auto, cpu, cuda, cuda:N or mps; also used for training
  precision: auto  # auto or float32
  decoder: pillow  # pillow or device
  scenes: null  # name: [phrases]
  max_unreadable: 0.1
  cache: null  # folder; shared between workspaces by default
  scheduler: null  # address of a Dask scheduler

clean:
  duplicate_threshold: 0.7
  label_threshold: 0.9
  unclear_fraction: 0.02
  second_opinion: vit_small_patch14_dinov2.lvd142m  # a second encoder that must agree with the judge

cluster:
  n_clusters: 10
  size_min: 2000  # below 1 it is a share of the photos
  features: scene  # scene or embedding

split:
  target: Aves
  negatives: null
  seen_target: null
  seen_negatives: null
  n_seen_negatives: 4
  train_environments: null  # numbers or names
  n_train_environments: 2
  ood_min: 50  # ood.csv borrows until it has this many of each label

train:
  recipe: null  # "paper" puts the schedule of Dang et al. in place of the defaults below
  seeds: 1
  head: orders  # orders or binary
  resnet:
    backbone: resnet18.a1_in1k
    size: 64
    epochs: 12
    batch_size: 64
    learning_rate: 0.001
    halve_every: null  # epochs; null is a cosine decay
    augment: true
    alpha: 1.0  # the true class's share of the target
  resnet_smooth:
    backbone: resnet18.a1_in1k
    size: 64
    epochs: 12
    batch_size: 64
    learning_rate: 0.001
    halve_every: null
    augment: true
    alpha: 0.9
  vae:
    backbone: resnet18
    size: 64
    epochs: 20
    batch_size: 32
    learning_rate: 0.001
    halve_every: null
    augment: true
    latents: 256
  clip:
    strengths: [1, 10, 100, 1000]  # inverse regularisation; chosen on val.csv

evaluate:
  draws: 1000
  keep: 0.95  # share of val.csv that a detector's threshold accepts
