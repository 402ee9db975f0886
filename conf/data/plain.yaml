# Your own files, in any of the usual layouts.
path: null
