"""Deleting from an S3 bucket that keeps versions, which pyarrow cannot do. Every call blocks."""

from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

_CANNOT_LIST = ("AccessDenied", "NotImplemented")
_UNVERSIONED = "null"  # The version of a file that was written while the bucket kept none.
_TRIAL = ".versions"


class Versions:
    def __init__(
        self, root: str, region: str, endpoint: str | None, silence_seconds: int, attempts: int
    ) -> None:
        """`root` is the bucket and a prefix. It connects as pyarrow does: directly, with TLS
        unless the endpoint says otherwise.
        """
        self._bucket, _, prefix = root.partition("/")
        self._trial_key = f"{prefix}/{_TRIAL}".removeprefix("/")
        self._region = region
        self._endpoint = f"https://{endpoint}" if endpoint and "://" not in endpoint else endpoint
        self._config = Config(
            connect_timeout=silence_seconds,
            read_timeout=silence_seconds,
            retries={"mode": "standard", "total_max_attempts": attempts},
            proxies={},
            request_checksum_calculation="when_required",
        )
        self._client: Any = None
        self._has_seen_version = False

    def remove(self, path: str, *, keep_current: bool = False) -> bool:
        """Deletes every version of a file, or of all files if the path ends with a slash.

        Returns False, having done nothing, if they have no versions. Raises `OSError`.
        """
        try:
            self._client = self._client or botocore.session.get_session().create_client(
                "s3", self._region, endpoint_url=self._endpoint or None, config=self._config
            )
            return self._remove(path.partition("/")[2], keep_current)
        except BotoCoreError as error:
            raise OSError(str(error)) from None
        except ClientError as error:
            raise OSError(
                f"cannot delete the old versions of its files, which takes s3:ListBucketVersions, "
                f"s3:DeleteObjectVersion and no object lock: {error}"
            ) from None

    def _remove(self, key: str, keep_current: bool) -> bool:
        files, markers = self._list(key)
        if not markers and all(file["VersionId"] == _UNVERSIONED for file in files):
            return False
        doomed = [file for file in files if not (keep_current and file["IsLatest"])] + markers
        # The latest go last. So no old version comes to light, and after a failure a file can
        # still be seen, and is deleted again.
        for each in sorted(doomed, key=lambda each: each["IsLatest"]):
            self._client.delete_object(
                Bucket=self._bucket, Key=each["Key"], VersionId=each["VersionId"]
            )
        return True

    def _list(self, key: str) -> tuple[list[Any], list[Any]]:
        """The versions that hold data, and the markers of deletions."""
        pages = self._client.get_paginator("list_object_versions")
        try:
            found = pages.paginate(Bucket=self._bucket, Prefix=key).build_full_result()
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code == "NoSuchBucket" or (code in _CANNOT_LIST and not self._keeps_versions()):
                return [], []
            raise
        files, markers = (
            [each for each in found.get(kind, ()) if key.endswith("/") or each["Key"] == key]
            for kind in ("Versions", "DeleteMarkers")
        )
        return files, markers

    def _keeps_versions(self) -> bool:
        """Finds out with no more permissions than a bucket without versions calls for."""
        if not self._has_seen_version:
            trial = {"Bucket": self._bucket, "Key": self._trial_key}
            self._client.put_object(**trial, Body=b"")
            self._has_seen_version = bool(self._client.delete_object(**trial).get("DeleteMarker"))
        return self._has_seen_version
