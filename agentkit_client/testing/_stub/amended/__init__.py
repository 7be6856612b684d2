"""What an amended workflow does. Each module follows the scripts in `_compiler/` that it names."""
