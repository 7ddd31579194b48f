"""`compare`: do two models give the same outputs?"""
