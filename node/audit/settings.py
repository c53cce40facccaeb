from node.audit_settings import Audit as Audit
