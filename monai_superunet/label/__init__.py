"""A MONAI Label server for one bundle. Only `server` can be imported without MONAI Label."""
