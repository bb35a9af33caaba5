"""The membership of share groups (KIP-932). `coordinators/shares` hands out their records."""
