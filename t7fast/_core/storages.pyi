# It has only C functions, which storages.pxd declares.
