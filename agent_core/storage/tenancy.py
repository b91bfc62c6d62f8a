"""Keeping tenants apart in one store."""

from __future__ import annotations

import copy
from typing import Self


class Tenanted:
    tenant = ""
    """Part of every key that this store reads and writes."""

    def for_tenant(self, tenant: str) -> Self:
        """The same store, as another tenant sees it."""
        if tenant == self.tenant:
            return self
        view = copy.copy(self)
        view.tenant = tenant
        return view
