version: v2
lint:
  use: [STANDARD, COMMENTS]
  # The folder is named for the Python package that ships the file.
  except: [PACKAGE_DIRECTORY_MATCH]
