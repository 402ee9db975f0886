# @package _global_
languages: [ru]
