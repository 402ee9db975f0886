# @package _global_
languages: [eng, ru]
