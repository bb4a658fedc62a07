"""What `t7fast convert` does: transcoding, and export to other formats."""
