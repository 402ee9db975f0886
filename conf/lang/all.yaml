# @package _global_
languages: []
