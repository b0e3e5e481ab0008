"""`unite demo`: the whole job on videos that it draws."""
