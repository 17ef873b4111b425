"""Pictures that are not files in a local folder: in archives, Parquet files, buckets and IIIF manifests.

To add a kind, write a `Source` and give it a row in `opening.SOURCES`.
"""
