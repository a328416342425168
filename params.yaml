# Every key is explained in the manual's "Parameters" page. null means "choose for me".
seed: 0

source:
  path: data/inat2021/val  # a folder of photos, a table, or another tool's export
  download: val  # fetched when the path is missing: val, train_mini or null
  include: Animalia/Chordata
  far_ood: 1000  # photos sampled from outside `include`
  ranks: null  # for nested folders, such as [class, order]
  root: null  # the folder that holds a table's photos, seen from the table's own
  columns: {}  # ours: theirs, for a table that is not recognised
  tables: null  # those to read in a folder; [] takes the labels from its folders
  skip: null  # labels, folders and file names to leave out, such as [-1, masks]
  max_missing: 0.2  # the share of the photos that may be missing, or in a format that cannot be read
  environment_column: null  # a table column to use in place of clustering
  environments: null  # cluster, to find them even if the source has sites
  crop: null  # box, whole or centre
  boxes: null  # what a box's four numbers are: sizes, corners or centres
  box_frame: null  # what its pixels refer to: the stated size, or the photo
  roles: null  # theirs: role, as `init` read them; ranks, columns and environment_column overrule it
  wildlife: null  # true leaves out people, vehicles and blanks; false keeps them as classes
  keep_doubtful: false  # true also uses the records that the source marks as doubtful
  date_order: null  # day_first or month_first, for dates such as 1/2/2024
  extra_ood: {}  # further OOD sets, as name: folder

embed:
  model: ViT-B-32-quickgelu
  pretrained: openai
  device: auto  # auto, cpu, cuda, cuda:N or mps; also used for training
  precision: auto  # auto, float32 or int8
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
  features: scene  # scene, appearance, embedding, place, season or year

split:
  task: binary  # binary or multiclass
  rank: null  # for multiclass, the level whose values are the classes
  held_out: null  # the classes kept back for near_ood.csv: names, a share, or [] for none
  target: Aves  # this key and the next four are for the binary task
  negatives: null
  seen_target: null
  seen_negatives: null
  n_seen_negatives: 4
  train_environments: null  # numbers or names
  n_train_environments: null
  ood_min: 50  # ood.csv borrows until it has this many of each label
  shortcut: null  # the share of training photos whose surroundings give the label away, such as 0.95
  extends: null  # an earlier copy of the manifests, whose photos keep their side of training

train:
  models: [resnet, resnet_smooth, vae, clip, dino]  # each has a section below
  recipe: null  # what a network's nulls mean: null is a short schedule, "paper" that of Dang et al.
  seeds: 1
  head: orders  # orders: an output for each seen kind; binary: one for each label
  resnet:
    kind: classifier
    backbone: resnet18.a1_in1k
    size: null
    epochs: null
    batch_size: null
    learning_rate: null
    halve_every: null  # epochs; 0 is a cosine decay
    weight_decay: null
    augment: null
    alpha: 1.0  # the true class's share of the target
    method: plain  # or balance, groupdro, vrex, dfr, batch_norm, coral, dann, self_training or oracle
    method_weights: null  # values of the method's weight, to choose from on val.csv
    adapt_on: [da]  # whose adapt part a method sees
  resnet_smooth:
    kind: classifier
    backbone: resnet18.a1_in1k
    size: null
    epochs: null
    batch_size: null
    learning_rate: null
    halve_every: null
    weight_decay: null
    augment: null
    alpha: 0.9
    method: plain
    method_weights: null
    adapt_on: [da]
  vae:
    kind: vae
    backbone: resnet18
    size: null
    epochs: null
    batch_size: null
    learning_rate: null
    halve_every: null
    weight_decay: null
    augment: null
    latents: 256
  clip:
    kind: probe
    encoder: null  # any timm or open_clip model; null is embed.model
    pretrained: null
    size: null
    zoom: null
    strengths: [1, 10, 100, 1000]  # inverse regularisation; chosen on val.csv
    method: plain  # or one of resnet's but batch_norm and dann; or zero_shot or blend
    method_weights: null
    adapt_on: [da]
  dino:
    kind: probe
    encoder: vit_small_patch14_dinov2.lvd142m
    pretrained: null
    size: null
    zoom: null  # whether a small subject is embedded in the photo's place
    strengths: [1, 10, 100, 1000]
    method: plain
    method_weights: null
    adapt_on: [da]

evaluate:
  draws: 1000
  keep: 0.95  # share of val.csv that a detector's threshold accepts

study:
  splits: 30  # 0 leaves the study out
  models: null  # null is the probes of train.models
  tasks: null  # binary, multiclass or both; null is those that the source allows
