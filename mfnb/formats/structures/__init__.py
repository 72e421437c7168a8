"""One reader per structure format. Each turns a file into `Block`s, which load or fail one by one."""
