# @package _global_
defaults:
  - /head@heads.authorship: collaboration
  - /head@heads.machine_first: source
  - /head@heads.human_first: source
  - /head@heads.mixed_source: source
  - override /lang: en
  - override /encoder: auto/deberta
  - override /data: pan_collab
  - override /phases: two_phase
  - _self_

main: authorship
monitor: [authorship.macro_recall]
heads:
  machine_first:
    only:
      label: ["machine-written, then machine-humanized", "machine-written, then human-edited"]
  human_first:
    only:
      label: [fully human-written, "human-written, then machine-polished"]
  mixed_source:
    only:
      label: ["human-initiated, then machine-continued", deeply-mixed text]
