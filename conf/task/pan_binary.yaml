# @package _global_
defaults:
  - /head@heads.authorship: authorship
  - /head@heads.genre: domain
  - /head@heads.family: family
  - override /lang: en
  - override /encoder: auto/deberta
  - override /data: pan_binary
  - override /phases: two_phase

main: authorship
