# A destination, in each of the four places that has one.
places:
  - {stage: backedUpDatabase, under: backup.destination}
  - {stage: backup, under: destination, repeats: true}
  - {stage: restoreFromPath, under: source.destination, repeats: true}
  - {stage: restoredDatabase, under: restoreFrom.destination, repeats: true}
fields:
  s3.bucket: {with: &s3 {s3: {bucket: backups, credentialsSecret: keys}}, good: [other], refused: ["s3://backups"]}
  s3.prefix: {with: *s3, good: [/team/a/], refused: [a/../b]}
  s3.endpoint: {with: *s3, good: ["https://s3.example.com:9000/"], refused: [s3.example.com, "https://a:b@example.com"]}
  s3.region: {with: *s3, good: [eu-central-1], refused: [eu central]}
  s3.credentialsSecret: {with: *s3, good: [other]}
  s3.podIdentity: {with: *s3, refused: [true]}
  s3:
    with: *s3
    good: [{bucket: backups, podIdentity: true}]
    except: &kept {PersistentVolumeClaim/orders-backups*: The default claim is never deleted.}
  s3.caSecret: {with: *s3, good: [ca]}
  s3.serverSideEncryption.algorithm: {with: *s3}
  s3.serverSideEncryption.kmsKeyId:
    with: {s3: {bucket: backups, credentialsSecret: keys, serverSideEncryption: {algorithm: "aws:kms"}}}
    good: [alias/backups]
    refused: [a b]
  azure.account:
    with: &azure {azure: {account: team, container: backups, credentialsSecret: keys}}
    good: [other]
    refused: [ab, team.blob.core.windows.net]
  azure.container: {with: *azure, good: [other], refused: [backups/a]}
  azure.prefix: {with: *azure, good: [team/a], refused: [..]}
  azure.endpoint: {with: *azure, good: ["https://blobs.example.com/team"], refused: ["https://example.com/?sig=a"]}
  azure.credentialsSecret: {with: *azure, good: [other]}
  azure.podIdentity: {with: *azure, refused: [true]}
  azure: {with: *azure, good: [{account: team, container: backups, podIdentity: true}], except: *kept}
  azure.caSecret: {with: *azure, good: [ca]}
---
places:
  - {stage: backedUpDatabase, under: backup.destination.volume}
  - {stage: backup, under: destination.volume}
fields:
  claimName:
    good: [own]
    bad: [missing, a/b]
    except: {PersistentVolumeClaim/orders-backups*: The default claim is never deleted.}
  size: {good: [5Gi], refused: [5GB]}
  storageClassName: {good: [fast], bad: [Not_A_Name]}
---
places:
  - {stage: restoreFromPath, under: source.destination.volume, with: {claimName: own}}
  - {stage: restoredDatabase, under: restoreFrom.destination.volume, with: {claimName: own}}
fields:
  claimName: {good: [null], bad: [missing, a/b]}
  size: {refused: [5Gi]}
  storageClassName: {refused: [fast]}
