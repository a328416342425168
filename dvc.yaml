# Stages read params.yaml themselves. `persist` leaves an output in place when its stage is refused or stopped.
# Outputs with photos or coordinates have `cache: false`, so DVC never holds them, and git ignores them.
stages:
  code:
    desc: List what each stage is given that this file cannot name (code, libraries, encoders, outside files), so that a change reruns it.
    cmd: shiftset code
    always_changed: true
    outs:
      - data/code

  fetch:
    desc: Download iNaturalist 2021 unless the source is there.
    cmd: shiftset fetch
    always_changed: true
    params: [source.path, source.download]
    outs:
      - data/receipts/fetch.json: {persist: true}

  scan:
    desc: List the photos with their taxonomy and content hashes.
    cmd: shiftset scan
    always_changed: true
    deps:
      - data/receipts/fetch.json
    params: [seed, source]
    outs:
      - data/scan: {persist: true, cache: false}
      - data/receipts/scan.json: {persist: true}

  embed:
    desc: Give each photo to the judge, for its embedding, scene cues and training image.
    cmd: shiftset embed
    deps:
      - data/code/embed
      - data/scan
    params: [embed.model, embed.pretrained, embed.precision, embed.scenes, embed.max_unreadable]
    outs:
      - data/embed/photos: {persist: true, cache: false}
      - data/embed/extra: {persist: true, cache: false}
      - data/embed/model.json: {persist: true, cache: false}
      - data/embed/scenes.parquet: {persist: true, cache: false}
      - data/embed/prompts.safetensors: {persist: true, cache: false}
      - data/receipts/embed.json: {persist: true}

  clean:
    desc: Remove unreadable files, duplicates, wrong labels and unclear photos.
    cmd: shiftset clean
    deps:
      - data/code/clean
      - data/scan/photos.parquet
      - data/scan/source.json
      - data/embed/photos
      - data/embed/prompts.safetensors
      - review.csv
    params: [clean]
    outs:
      - data/clean: {persist: true}
      - data/manifests/removed.csv: {persist: true}
      - data/receipts/clean.json: {persist: true}

  cluster:
    desc: Find environments by minimum-size constrained k-means.
    cmd: shiftset cluster
    deps:
      - data/code/cluster
      - data/scan/photos.parquet
      - data/scan/source.json
      - data/embed/photos
      - data/embed/scenes.parquet
      - data/embed/prompts.safetensors
      - data/clean/status.parquet
    params: [seed, cluster, embed.scenes, split.extends]
    outs:
      - data/cluster: {persist: true}
      - data/manifests/environments.csv: {persist: true}
      - data/receipts/cluster.json: {persist: true}

  split:
    desc: Write the manifests.
    cmd: shiftset split
    deps:
      - data/code/split
      - data/scan/photos.parquet
      - data/scan/source.json
      - data/embed/photos
      - data/embed/model.json
      - data/clean/status.parquet
      - data/clean/pairs.parquet
      - data/manifests/removed.csv
      - data/cluster
    params: [seed, split]
    outs:
      - data/manifests/train.csv: {persist: true}
      - data/manifests/val.csv: {persist: true}
      - data/manifests/id_test.csv: {persist: true}
      - data/manifests/da.csv: {persist: true}
      - data/manifests/ood.csv: {persist: true}
      - data/manifests/ood_da.csv: {persist: true}
      - data/manifests/near_ood.csv: {persist: true}
      - data/manifests/far_ood.csv: {persist: true}
      - data/manifests/benchmark.json: {persist: true}
      - data/manifests/DATASHEET.md: {persist: true}
      - data/manifests/ledger.csv: {persist: true}
      - data/split/restored.csv: {persist: true}
      - data/receipts/split.json: {persist: true}

  review:
    desc: A page for looking through the photos, and keeping, dropping or correcting them.
    cmd: shiftset review
    deps:
      - data/code/review
      - data/scan
      - data/embed/photos
      - data/clean
      - data/cluster
      - data/manifests
      - review.csv
    outs:
      - data/results/review.html: {cache: false}

  audit:
    desc: Prove that the manifests do not leak, and measure each shift.
    cmd: shiftset audit
    deps:
      - data/code/audit
      - data/scan/photos.parquet
      - data/scan/source.json
      - data/embed/photos
      - data/embed/scenes.parquet
      - data/clean/status.parquet
      - data/clean/pairs.parquet
      - data/cluster
      - data/manifests
    params: [seed]
    outs:
      - data/results/audit.json
      - data/receipts/audit.json

  train:
    foreach: ${train.models}
    do:
      desc: Train one model, and record its outputs for every photo.
      cmd: shiftset train ${item}
      deps:
        - data/code/train@${item}
        - data/scan
        - data/embed/photos
        - data/embed/extra
        - data/embed/model.json
        - data/manifests
        - data/split/restored.csv
        - data/results/audit.json
      params: [seed, embed.precision, train.recipe, train.seeds, train.head, "train.${item}"]
      outs:
        - data/models/${item}: {persist: true}
        - data/outputs/${item}: {persist: true, cache: false}
        - data/receipts/train@${item}.json: {persist: true}

  evaluate:
    desc: Score classification and OOD detection on every manifest.
    cmd: shiftset evaluate
    deps:
      - data/code/evaluate
      - data/scan/extra.parquet
      - data/embed/extra
      - data/embed/model.json
      - data/manifests
      - data/split/restored.csv
      - data/models
      - data/outputs
    params: [evaluate, train.models]
    outs:
      - data/results/scores.parquet
      - data/results/evaluation.json
      - data/results/slices.csv
      - data/results/collect.csv
      - data/results/groups.csv
      - data/results/methods.csv
      - data/receipts/evaluate.json
    metrics:
      - data/results/metrics.json
    plots:
      - data/results/classification.csv:
          template: bar_horizontal
          x: balanced_accuracy
          y: name
      - data/results/detection.csv:
          template: bar_horizontal
          x: auroc
          y: name

  study:
    desc: Measure what each shift costs, over many splits of the corpus.
    cmd: shiftset study
    deps:
      - data/code/study
      - data/scan/photos.parquet
      - data/scan/source.json
      - data/embed/photos
      - data/embed/model.json
      - data/clean/status.parquet
      - data/clean/pairs.parquet
      - data/cluster
    params: [seed, study, split.task, split.rank, split.held_out, split.target, split.negatives, train.head]
    outs:
      - data/results/effects.csv
      - data/results/study
      - data/receipts/study.json

  report:
    desc: One self-contained HTML page, and a copy without photos.
    cmd: shiftset report
    deps:
      - data/code/report
      - data/code/review
      - data/scan
      - data/embed/photos
      - data/embed/extra
      - data/embed/model.json
      - data/clean
      - data/cluster
      - data/manifests
      - data/models
      - data/outputs
      - data/receipts
      - data/results/audit.json
      - data/results/scores.parquet
      - data/results/evaluation.json
      - data/results/classification.csv
      - data/results/detection.csv
      - data/results/slices.csv
      - data/results/collect.csv
      - data/results/groups.csv
      - data/results/methods.csv
      - data/results/effects.csv
      - data/results/study
      - review.csv
    outs:
      - data/results/report.html: {cache: false}
      - data/results/report_no_photos.html
